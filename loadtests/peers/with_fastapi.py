"""FastAPI + Transformers, in fp16 on a GPU: with_fastapi.py CHECKPOINT PORT DEVICE"""

import sys

import uvicorn
from fastapi import FastAPI
from model import Model

app, model = FastAPI(), Model(sys.argv[1], sys.argv[3])


@app.get("/health")
async def health():
    return "ok"


@app.post("/classify/batch")
async def classify_batch(batch: dict):
    return {"results": model.score(batch["items"])}


uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[2]), log_level="warning")
