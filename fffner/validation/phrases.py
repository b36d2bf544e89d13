"""Finds many phrases at once, in time that follows the text's length."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

Phrase = tuple[str, ...]


@dataclass(eq=False)
class Node:
    """A state of an Aho-Corasick automaton over words. `match` is the node of the longest phrase that ends here."""

    children: dict[str, "Node"] = field(default_factory=dict)
    phrase: Phrase = ()
    fallback: "Node | None" = None
    match: "Node | None" = None

    def step(self, word: str) -> "Node | None":
        node: Node | None = self
        while node and word not in node.children:
            node = node.fallback
        return node and node.children[word]


def automaton(phrases: Iterable[Phrase]) -> Node:
    root = Node()
    for phrase in phrases:
        node = root
        for word in phrase:
            node = node.children.setdefault(word, Node())
        node.phrase = phrase
    queue = deque([root])
    while queue:
        node = queue.popleft()
        for word, child in node.children.items():
            child.fallback = (node.fallback and node.fallback.step(word)) or root
            child.match = child if child.phrase else child.fallback.match
            queue.append(child)
    return root
