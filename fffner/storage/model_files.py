"""The names in a model folder."""

MANIFEST = "manifest.json"
CARD = "README.md"
HEADS = "heads.safetensors"
ANNOTATIONS = "annotations.parquet"
# Not "rules.jsonl", which users may well keep in the folder themselves.
RULES = "stored-rules.jsonl"
GRAPHS = "onnx"
# Every folder that a model of some method has.
MODEL_FOLDERS = ("backbone", "second", "proposer", GRAPHS)
