"""NetDef's protobuf classes, built in a private pool so that they cannot clash with an installed Caffe2."""

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# Each field is "name:type=number", with * before the type if it repeats. Numbers past 1000 are of fields that
# Caffe2 has renamed: only text files need their old names.
MESSAGES = {
    "NetDef": """name:string=1 op:*OperatorDef=2 type:string=3 num_workers:int32=4 device_option:DeviceOption=5
        arg:*Argument=6 external_input:*string=7 external_output:*string=8 partition_info:*PartitionInfo=9
        net_type:string=1003""",
    "OperatorDef": """input:*string=1 output:*string=2 name:string=3 type:string=4 arg:*Argument=5
        device_option:DeviceOption=6 engine:string=7 control_input:*string=8 is_gradient_op:bool=9
        debug_info:string=10 domain:string=11 op_version:int64=12 uuid:string=1010""",
    "Argument": """name:string=1 f:float=2 i:int64=3 s:bytes=4 floats:*float=5 ints:*int64=6 strings:*bytes=7
        n:NetDef=8 nets:*NetDef=9 t:TensorProto=10 tensors:*TensorProto=11 qtensors:*QTensorProto=12""",
    "DeviceOption": """device_type:int32=1 device_id:int32=2 random_seed:uint32=3 node_name:string=4
        numa_node_id:int32=5 extra_info:*string=6 hip_gpu_id:int32=7 cuda_gpu_id:int32=1002""",
    "TensorProto": """dims:*int64=1 data_type:DataType=2 float_data:*float=3 int32_data:*int32=4 byte_data:bytes=5
        string_data:*bytes=6 name:string=7 device_detail:DeviceOption=8 double_data:*double=9 int64_data:*int64=10
        segment:Segment=11 raw_data:bytes=13 data_format:uint32=15""",
    "Segment": "begin:int64=1 end:int64=2",
    "QTensorProto": """dims:*int64=1 precision:int32=2 scale:double=3 bias:double=4 is_signed:bool=5 data:*int32=6
        name:string=7 data_type:DataType=8 scales:*double=9 biases:*double=10 axis:int32=11 is_multiparam:bool=12""",
    "PartitionInfo": "name:string=1 device_id:*int32=2 extra_info:string=3 backend_options:*BackendOptions=4",
    "BackendOptions": "backend_name:string=1 option:*MapFieldEntry=2",
    "MapFieldEntry": "key:string=1 val:string=2",
}

# Caffe2's TensorProto.DataType, whose numbers are not ONNX's.
DATA_TYPES = {
    "FLOAT": (1, "float32"),
    "INT32": (2, "int32"),
    "BYTE": (3, "uint8"),
    "STRING": (4, "object"),
    "BOOL": (5, "bool"),
    "UINT8": (6, "uint8"),
    "INT8": (7, "int8"),
    "UINT16": (8, "uint16"),
    "INT16": (9, "int16"),
    "INT64": (10, "int64"),
    "FLOAT16": (12, "float16"),
    "DOUBLE": (13, "float64"),
    "UNDEFINED": (0, None),
}

DEVICES = ("CPU", "CUDA", "MKLDNN", "OPENGL", "OPENCL", "IDEEP", "HIP", "FPGA")


def dtype_of(code: object) -> str | None:
    """An argument names a type by its number or, in any letter case, its name."""
    if isinstance(code, str):
        return DATA_TYPES.get(code.upper(), (0, None))[1]
    return next((dtype for number, dtype in DATA_TYPES.values() if number == code), None)


@cache
def net_class() -> Any:
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="caffe2.proto", package="caffe2", syntax="proto2")
    data_type = file.enum_type.add(name="DataType")
    for name, (code, _) in DATA_TYPES.items():
        data_type.value.add(name=name, number=code)
    for name, fields in MESSAGES.items():
        message = file.message_type.add(name=name)
        for entry in fields.split():
            field_name, kind, number = entry.replace("=", ":").split(":")
            label = kinds.LABEL_REPEATED if kind.startswith("*") else kinds.LABEL_OPTIONAL
            field = message.field.add(name=field_name, number=int(number), label=label)
            kind = kind.removeprefix("*")
            if kind.islower():
                field.type = getattr(kinds, f"TYPE_{kind.upper()}")
            else:
                field.type = kinds.TYPE_MESSAGE if kind in MESSAGES else kinds.TYPE_ENUM
                field.type_name = f".caffe2.{kind}"
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("caffe2.NetDef"))
