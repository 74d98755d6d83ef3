"""What Kubernetes and the controller ask of an object's metadata."""

import re
from collections.abc import Iterator

from framework_ctl.api.base import ObjectMeta
from framework_ctl.api.errors import Problem

# A job's name becomes the value of a label on its pods.
MAX_NAME_LENGTH = 63

DNS_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = rf"{DNS_LABEL}(\.{DNS_LABEL})*"
_LABEL_VALUE = r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?"
_LABEL_RULE = "at most 63 letters, digits, '-', '_' and '.', starting and ending with a letter or digit"


def check_metadata(
    metadata: ObjectMeta, *, dots: bool, max_length: int = MAX_NAME_LENGTH
) -> Iterator[Problem]:
    if not metadata.name and not metadata.generate_name:
        yield Problem(("metadata",), "needs a name or a generateName")
    # The server adds five characters to a generateName, having cut it to fit.
    generated = metadata.generate_name and metadata.generate_name[: max_length - 5] + "xxxxx"
    for key, name, dotted in (
        ("name", metadata.name, dots),
        ("generateName", generated, dots),
        ("namespace", metadata.namespace, False),
    ):
        limit = max_length if key == "name" else MAX_NAME_LENGTH
        if len(name) > limit:
            yield Problem(("metadata", key), f"has {len(name)} characters; the limit is {limit}")
        elif name and not re.fullmatch(_SUBDOMAIN if dotted else DNS_LABEL, name):
            allowed = (
                "lower-case letters, digits, '-' and '.'" if dotted else "lower-case letters, digits and '-'"
            )
            yield Problem(("metadata", key), f"must be {allowed}, starting and ending with a letter or digit")
    for section, entries in (("labels", metadata.labels), ("annotations", metadata.annotations)):
        for key, value in entries.items():
            spelling = key if section == "labels" else key.lower()
            if not re.fullmatch(f"({_SUBDOMAIN}/)?{_LABEL_VALUE}", spelling, re.ASCII):
                yield Problem(("metadata", section, key), f"a key is an optional 'domain/' and {_LABEL_RULE}")
            elif section == "labels" and value and not re.fullmatch(_LABEL_VALUE, value, re.ASCII):
                yield Problem(("metadata", section, key), f"a label's value is {_LABEL_RULE}")
