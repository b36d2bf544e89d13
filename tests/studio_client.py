"""A client that sends what Label Studio sends, and ways to see what the service made of it."""

from tiny import toy_corpus
from workspaces import eventually

from fffner.formats import read_annotations
from fffner.serving.studio.protocol import Annotation, LabellingConfig, Task

CONFIG = """<View>
  <Header value="$title"/>
  <Labels name="who" toName="note"><Label value="Person" alias="PER"/></Labels>
  <Labels name="where" toName="note"><Label value="LOC"/></Labels>
  <Text name="note" value="$body"/>
</View>"""
TOM = toy_corpus(1)[0]


def results(record):
    return [
        {
            "from_name": "who" if entity.label == "PER" else "where",
            "to_name": "note",
            "type": "labels",
            "value": {
                "start": entity.start,
                "end": entity.end,
                "text": entity.text.replace("\n", "\\n"),
                "labels": [entity.label],
            },
        }
        for entity in record.entities
    ]


class Project:
    """Sends what Label Studio sends."""

    def __init__(self, client, number=1, second=0, config=CONFIG):
        self.client, self.config, self.name = client, config, f"{number}.{1767225600 + second}"
        self.facts = {"id": number, "created_at": f"2026-01-01T00:00:{second:02}.731000Z", "label_config": config}

    def post(self, route, **body):
        return self.client.post(f"/label-studio/{route}", json=body)

    def version(self):
        reply = self.post("setup", project=self.name, schema=self.config, access_token="never-to-be-logged")
        return reply.raise_for_status().json()["model_version"]

    def event(self, action, **body):
        self.post("webhook", action=action, project=self.facts, **body).raise_for_status()

    def annotate(self, task, record, action="ANNOTATION_CREATED", number=None, minute=0, **changes):
        annotation = {"id": number or 100 + task, "task": task, "result": results(record), **changes}
        annotation["updated_at"] = f"2026-01-02T00:{minute:02}:00.000000Z"
        self.event(action, annotation=annotation, task={"id": task, "data": {"body": record.text, "text": "a title"}})

    def predictions(self, *data):
        tasks = [{"id": number, "data": fields} for number, fields in enumerate(data)]
        reply = self.post("predict", project=self.name, label_config=self.config, tasks=tasks, params={})
        return reply.raise_for_status().json()["results"]

    def finds(self, text):
        [prediction] = self.predictions({"body": text})
        return [(result["value"]["text"], *result["value"]["labels"]) for result in prediction["result"]]

    def learn(self, records):
        for task, record in enumerate(records, 1):
            self.annotate(task, record)
        expected = [(entity.text, entity.label) for entity in records[0].entities]
        eventually(lambda: self.finds(records[0].text) == expected, "the model to learn", 60, 0.05)


def stored_task(number, record, annotation=None):
    task = Task(id=number, data={"body": record.text})
    return LabellingConfig.parse(CONFIG).stored_task(
        task, [Annotation(id=annotation or number, result=results(record))]
    )


def logs(caplog, words):
    return eventually(lambda: words in caplog.text, f"'{words}' in the log", 20, 0.02)


def stored(folder):
    return [(r.text, [(e.text, e.label) for e in r.entities]) for r in read_annotations(folder)]
