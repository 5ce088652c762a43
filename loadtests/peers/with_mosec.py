"""mosec + ONNX Runtime, one single-threaded worker for each core: with_mosec.py FOLDER PORT"""

import os
import sys

import numpy as np
import onnxruntime
from texts import TOKENS, joined
from tokenizers import Tokenizer

os.environ |= {"MOSEC_ADDRESS": "127.0.0.1", "MOSEC_PORT": sys.argv[2], "MOSEC_LOG_LEVEL": "error"}
os.environ["MOSEC_TIMEOUT"] = "60000"

from mosec import Runtime, Server, Worker


class Scorer(Worker):
    def __init__(self) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(f"{sys.argv[1]}/served.onnx", options)
        self._tokenizer = Tokenizer.from_file(f"{sys.argv[1]}/tokenizer.json")
        self._tokenizer.enable_truncation(TOKENS)
        self._tokenizer.no_padding()

    def forward(self, item: dict) -> dict:
        ids = np.array([self._tokenizer.encode(joined(item)).ids])
        [logits] = self._session.run(None, {"input_ids": ids, "attention_mask": np.ones_like(ids)})
        return {"probability": float(1 / (1 + np.exp(-logits[0, 0])))}


if __name__ == "__main__":
    server = Server()
    server.register_runtime({"/classify": [Runtime(Scorer, num=len(os.sched_getaffinity(0)))]})
    server.run()
