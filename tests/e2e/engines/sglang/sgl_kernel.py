"""Stands in for SGLang's compiled CPU kernels, which PyPI does not carry.

SGLang imports them at its start, but with PyTorch's own attention it calls none. One that is called fails by name.
"""


def __getattr__(name):
    if name.startswith("__"):
        raise AttributeError(name)

    def missing_kernel(*_arguments, **_keywords):
        raise NotImplementedError(f"sgl_kernel.{name}")

    return missing_kernel
