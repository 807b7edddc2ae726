"""The large packages that only some features need. pyproject.toml has each group as an extra."""

from importlib.util import find_spec

from fpin_core.base.errors import FpinError

EXTRAS = {
    "encoders": ("A pretrained encoder", ("sentence_transformers",)),
    "export": ("Export to ONNX", ("onnx", "onnxscript")),
    "frames": ("A data frame", ("pandas", "pyarrow")),
    "plots": ("A plot", ("matplotlib",)),
    "simulation": ("Flower's simulation", ("ray",)),
}


def lacking(extra: str) -> str:
    """What to install, or nothing if it is all there."""
    use, modules = EXTRAS[extra]
    if not (missing := [module for module in modules if not find_spec(module)]):
        return ""
    return f"{use} needs {missing[0]}. Add it with: pip install 'fpin[{extra}]'."


def require(extra: str) -> None:
    if advice := lacking(extra):
        raise FpinError(advice)
