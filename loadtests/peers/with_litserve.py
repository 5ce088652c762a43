"""LitServe + Transformers: with_litserve.py CHECKPOINT PORT"""

import sys

import litserve
from model import Model


class Api(litserve.LitAPI):
    def setup(self, device):
        self.model = Model(sys.argv[1])

    def predict(self, items):
        return self.model.score(items)


if __name__ == "__main__":
    api = Api(api_path="/classify", max_batch_size=8, batch_timeout=0.002)
    server = litserve.LitServer(api, accelerator="cpu")
    server.run("127.0.0.1", sys.argv[2], log_level="warning", generate_client_file=False)
