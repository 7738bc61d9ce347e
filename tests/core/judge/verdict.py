class Broken(AssertionError):
    def __init__(self, promise, what):
        super().__init__(f"promise {promise}: {what}")
        self.promise = promise


def keep(promise, holds, what):
    if not holds:
        raise Broken(promise, what)
