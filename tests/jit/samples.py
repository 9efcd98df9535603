"""Prints in the form of each era, written for these tests."""

TODAY = """\
graph(%self : __torch__.Net,
      %x : Float(2, 4, strides=[4, 1], requires_grad=0, device=cpu),
      %steps : int):
  %fc : __torch__.torch.nn.modules.linear.Linear = prim::GetAttr[name="fc"](%self)
  %weight : Tensor = prim::GetAttr[name="weight"](%fc)
  %none : NoneType = prim::Constant()
  %yes : bool = prim::Constant[value=1]() # /home/me/my models/net.py:12:8
  %one : int = prim::Constant[value=1]()
  %half : float = prim::Constant[value=0.5]()
  %note : str = prim::Constant[value="a \\"quoted\\" # text, with %x = y"]()
  %shift : Float(4, strides=[1], device=cpu) = prim::Constant[value= 1 -2  3  4 [ CPUFloatType{4} ]]()
  %h : Float(2, 4, strides=[4, 1], device=cpu) = aten::linear(%x, %weight, %none), scope: __module.fc # net.py:13:0
  %rows : Tensor[] = prim::ListConstruct(%h)
  %z : Tensor = prim::Loop(%steps, %yes, %h) # /home/me/my models/net.py:14:8
    block0(%i : int, %z.1 : Tensor):
      %total : Tensor = aten::sum(%z.1, %none)
      %over : Tensor = aten::gt(%total, %one)
      %test : bool = aten::Bool(%over)
      %z.2 : Tensor = prim::If(%test)
        block0():
          %z.3 : Tensor = aten::mul(%z.1, %half)
          -> (%z.3)
        block1():
           = prim::Print(%note)
          %z.4 : Tensor = aten::add(%z.1, %shift, %one)
          -> (%z.4)
      %grown : Tensor[] = aten::append(%rows, %z.2)
      -> (%yes, %z.2)
  %all : Tensor = aten::cat(%rows, %one)
  %both : (Tensor, Tensor) = prim::TupleConstruct(%z, %all)
  return (%both)
"""

BRACES = """\
graph(%x : Float(2, 6)
      %y : Float(2!, 6)) {
  %2 : Float(2, 3), %3 : Byte(2, 3) = prim::FusionGroup_0[device=0](%x, %y), scope: Net/Sequential[body]
  %4 : bool = prim::Constant[value=1]()
  %5 : Dynamic = prim::If(%4)
    block0() {
      -> (%2)
    }
    block1() {
      %6 : Dynamic = aten::neg(%2)
      -> (%6)
    }
  return (%5, %3);
}
with prim::FusionGroup_0 = graph(%2 : Float(*, *)
      %x : Float(*, *)) {
  %3 : Float(*, *) = aten::add[alpha={2}](%2, %x)
  %4 : Float(*, *), %5 : Float(*, *) = prim::ConstantChunk[chunks=2, dim=1](%3)
  %6 : Float(*, *) = aten::mul(%4, %5)
  %7 : Byte(*, *) = aten::gt(%4, %5)
  return (%6, %7);
}
"""

EARLIEST = """\
graph(%1 : Double(2, 2)
      -------- stage 1 --------
      %2 : Double(2, 2!)) {
  %3 : Double(2, 2), %4 : Handle = ^View((2, 2))(%1), uses = [[%5.i0], []];
  %5 : Double(2, 2) = threshold[threshold={0}, value={0}, inplace=1](%3), uses = [%6.i0];
  ---------------- stage 1 ----------------
  %6 : Double(2, 2) = CppOp[N5torch8autograd3AddE](%5, %2), uses = [[%0.i0]];
  return (%6);
}
"""

EXPORTED = """\
graph(%input : Float(2:12, 3:4, 4:1),
      %fc.weight : Float(5:12, 12:1),
      %fc.bias : Float(5:1)):
  %3 : Tensor = onnx::Shape(%input)
  %4 : Tensor = onnx::Constant[value={0}]()
  %5 : Long() = onnx::Gather[axis=0](%3, %4) # net.py:7:0
  %6 : Tensor = onnx::Unsqueeze[axes=[0]](%5)
  %7 : Tensor = onnx::Constant[value={-1}]()
  %8 : Tensor = onnx::Concat[axis=0](%6, %7)
  %9 : Float(2:12, 12:1) = onnx::Reshape(%input, %8)
  %10 : Tensor = onnx::Gemm[alpha=1, beta=1, transB=1](%9, %fc.weight, %fc.bias)
  %11 : Tensor = onnx::Constant[value={2}]()
  %12 : None = prim::Constant()
  %13 : Tensor = onnx::Clip(%10, %12, %11)
  return (%13)
"""

ALL = {"today": TODAY, "braces": BRACES, "earliest": EARLIEST, "exported": EXPORTED}
