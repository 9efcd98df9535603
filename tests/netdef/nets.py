"""NetDef text from Python values. record_caffe2.py imports this under Python 3.7."""


class Net(str):
    """The text of a net, as the value of an argument."""


def argument(name, value):
    if isinstance(value, Net):
        return f'arg {{ name: "{name}" n {{ {value} }} }}'
    many = isinstance(value, (list, tuple))
    fields = []
    for item in value if many else [value]:
        single, plural = {str: ("s", "strings"), float: ("f", "floats"), int: ("i", "ints")}[type(item)]
        text = f'"{item}"' if isinstance(item, str) else item
        fields.append(f"{plural if many else single}: {text}")
    return f'arg {{ name: "{name}" {" ".join(fields)} }}'


def op(kind, inputs, outputs, **arguments):
    """Blob names are separated by spaces."""
    parts = [f'input: "{name}"' for name in inputs.split()] + [f'output: "{name}"' for name in outputs.split()]
    parts += [f'type: "{kind}"'] + [argument(name, value) for name, value in arguments.items()]
    return f"op {{ {' '.join(parts)} }}"


def net(*ops, inputs="", outputs="", name="net"):
    lines = [f'name: "{name}"', *ops]
    lines += [f'external_input: "{blob}"' for blob in inputs.split()]
    lines += [f'external_output: "{blob}"' for blob in outputs.split()]
    return Net("\n".join(lines) + "\n")
