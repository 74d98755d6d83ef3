"""Builds the page as a tree, whose serialiser keeps users' text as text."""

from xml.etree.ElementTree import Element, SubElement

from framework_ctl.cli.errors import printable


def add(parent: Element, tag: str, classes: str = "", text: str = "", **attributes: object) -> Element:
    named = {name.replace("_", "-"): str(value) for name, value in attributes.items()}
    element = SubElement(parent, tag, named | ({"class": classes} if classes else {}))
    element.text = "\n".join(printable(line.removesuffix("\r").expandtabs()) for line in text.split("\n"))
    return element


def clipped(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
