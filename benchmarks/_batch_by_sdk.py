"""What `thinkfn map in.csv --batch` does, written on Anthropic's SDK with no journal, schema or second try."""

import csv
import time

import anthropic

with open("in.csv", newline="") as file:
    rows = list(csv.DictReader(file))
batches = anthropic.Anthropic().messages.batches
settings = {"model": "claude-sonnet-5-5", "max_tokens": 100, "system": "Score it."}
requests = [
    {"custom_id": str(at), "params": {**settings, "messages": [{"role": "user", "content": row["ticket"]}]}}
    for at, row in enumerate(rows)
]
batch = batches.create(requests=requests)
while batches.retrieve(batch.id).processing_status != "ended":
    time.sleep(0.25)
for entry in batches.results(batch.id):
    rows[int(entry.custom_id)]["result"] = int(entry.result.message.content[0].text)
assert all(row["result"] == 4 for row in rows)
with open("out.csv", "w", newline="") as file:
    writer = csv.DictWriter(file, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
