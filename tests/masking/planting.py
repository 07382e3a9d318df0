"""Dummy secrets, made when a test runs so that no file of the project looks as if it held one."""

import base64
import json
import random
import string

from robota.masking.values import is_random

LETTERS = string.ascii_letters + string.digits


def dummy(seed, length=32, alphabet=LETTERS):
    rng = random.Random(seed)
    while not is_random(word := "".join(rng.choices(alphabet, k=length))):
        pass
    return word


def private_key(seed):
    body = base64.b64encode(random.Random(seed).randbytes(1200 + 16)).decode()
    lines = [body[at : at + 64] for at in range(0, len(body), 64)]
    kind = "PRIVATE " + "KEY"
    return "\n".join([f"-----BEGIN {kind}-----", *lines, f"-----END {kind}-----", ""]), lines


def sent(api):
    return json.dumps(api.requests, ensure_ascii=False)


def leaked(text, *secrets, piece=12):
    """The secrets of which the text holds that many characters in a row."""
    return [
        secret
        for secret in secrets
        if any(secret[at : at + piece] in text for at in range(max(1, len(secret) - piece + 1)))
    ]
