"""The shape of `onnx/inputs.json`: what an export would otherwise have to ask transformers about its backbones."""

from pydantic import BaseModel


class EncoderInputs(BaseModel):
    # How many pieces it reads at once.
    positions: int
    unknown_piece: int | None
    padding_piece: int | None
    mask_piece: int | None
    special_pieces: list[int]


class GraphInputs(BaseModel):
    # In pieces. Longer sentences are cut into windows.
    longest_sentence: int
    # By the name of each encoder that has a tokenizer of its own.
    encoders: dict[str, EncoderInputs]


def graph_file(name: str) -> str:
    return f"{name}.onnx"


def tokenizer_file(name: str) -> str:
    return f"{name}.tokenizer.json"
