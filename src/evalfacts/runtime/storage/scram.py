"""A password as PostgreSQL stores it, so that the server, and its log, never have the password itself."""

import hashlib
import hmac
import re
import stringprep
import unicodedata
from base64 import b64encode

VERIFIER = re.compile(r"SCRAM-SHA-256\$\d+:[\w+/=]+\$[\w+/=]+:[\w+/=]+")
# The tables of RFC 3454 that SASLprep prohibits, and the unassigned code points.
_PROHIBITED = ("c12", "c21_c22", "c3", "c4", "c5", "c6", "c7", "c8", "c9", "a1")


def verifier(password: str, salt: bytes, iterations: int) -> str:
    """The keys are those of RFC 5802."""
    salted = hashlib.pbkdf2_hmac("sha256", _prepared(password).encode(), salt, iterations)
    stored_key = hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest()
    server_key = hmac.digest(salted, b"Server Key", "sha256")
    encoded = (b64encode(each).decode() for each in (salt, stored_key, server_key))
    return "SCRAM-SHA-256${}:{}${}:{}".format(iterations, *encoded)


def _prepared(password: str) -> str:
    """SASLprep (RFC 4013). PostgreSQL and its clients take a password that this rejects as it is."""
    kept = (char for char in password if not stringprep.in_table_b1(char))
    text = unicodedata.normalize("NFKC", "".join(" " if stringprep.in_table_c12(c) else c for c in kept))
    if not text or any(any(map(getattr(stringprep, f"in_table_{name}"), text)) for name in _PROHIBITED):
        return password
    right_to_left = list(map(stringprep.in_table_d1, text))
    only_so = right_to_left[0] and right_to_left[-1] and not any(map(stringprep.in_table_d2, text))
    return password if any(right_to_left) and not only_so else text
