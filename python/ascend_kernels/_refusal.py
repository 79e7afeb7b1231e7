"""Telling input that we do not take from a failure."""


class Refusal(Exception):
    """The input is bad or unsupported, and nothing has been written.

    The drop-in then leaves the call to the built-in. Any other caller gets `as_error`.
    """

    def __init__(self, kind: type[Exception], cause: str) -> None:
        super().__init__(cause)
        self.kind = kind  # what PyTorch raises for such input

    def as_error(self, op: str) -> Exception:
        return self.kind(f"{op}: {self}")
