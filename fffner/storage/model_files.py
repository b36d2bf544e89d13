"""The names in a model folder."""

MANIFEST = "manifest.json"
CARD = "README.md"
HEADS = "heads.safetensors"
ANNOTATIONS = "annotations.parquet"
# Not "rules.jsonl", which users may well keep in the folder themselves.
RULES = "stored-rules.jsonl"
GRAPHS = "onnx"
# How to make the graphs' inputs without transformers. Only an export that has it runs without torch.
GRAPH_INPUTS = f"{GRAPHS}/inputs.json"
# Every folder that a model of some method has.
MODEL_FOLDERS = ("backbone", "second", "proposer", GRAPHS)
