"""Running models to see whether their outputs held, or whether they run at all."""

from graphkit.verification.result import Verification
from graphkit.verification.verification import verify

__all__ = ["Verification", "verify"]
