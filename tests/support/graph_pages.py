"""Reads the report of a graph comparison."""

from html.parser import HTMLParser


class Page(HTMLParser):
    """`links` holds each link's text by its target, and `shapes` each anchor's shape's title."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.links, self.shapes, self.sizes = {}, {}, []
        self._anchors, self._awaiting = {}, None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        found = dict(attributes)
        self.tags.add(tag)
        self.attributes.update(found)
        if tag == "figure":
            self._anchors = {}
        elif tag == "i":
            self._anchors[found["class"]] = f"#{found['id']}"
        elif tag == "svg":
            self.sizes.append((int(found["width"]), int(found["height"])))
        elif tag == "a":
            self._awaiting = self.links, found["href"]
        elif tag == "g" and (anchor := self._anchors.get(found["class"].split()[-1])):
            self._awaiting = self.shapes, anchor

    def handle_data(self, data):
        self.text += data
        if self._awaiting:
            (texts, key), self._awaiting = self._awaiting, None
            texts[key] = data
