"""What reading TorchScript IR may have to tell the user."""

REMARKS = {
    "several-graphs": "The text or archive holds more than one of PyTorch's graphs. `graph=` chooses which one opens.",
    "assumed-eval": "TorchScript IR lacks a module's `training` flag. It is taken to be False, as after `.eval()`.",
}
