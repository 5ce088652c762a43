"""Locust scenarios: steady, spike, overload and soak. `make loadtest` starts a server for them."""

import os
import random
from dataclasses import dataclass
from pathlib import Path

from locust import FastHttpUser, LoadTestShape, events, task

from loadtests import traffic
from loadtests.objectives import report

BATCH_ITEMS = 16
SINGLES_PER_BATCH = 49
CONVERSATIONS_PER_REQUEST = (SINGLES_PER_BATCH + BATCH_ITEMS) / (SINGLES_PER_BATCH + 1)


@dataclass(frozen=True)
class Scenario:
    seconds: float
    stages: list[float]  # the load in each equal part of the run, as a share of capacity
    p99_ms: float  # for accepted single requests
    may_refuse: bool = False


SCENARIOS = {
    "steady": Scenario(60, [0.5], 250),
    "spike": Scenario(60, [0.3, 0.3, 2, 0.3, 0.3], 1500, may_refuse=True),
    "overload": Scenario(60, [5], 1500, may_refuse=True),
    "soak": Scenario(900, [0.5], 250),
}
conversations: list[dict] = []


@events.init_command_line_parser.add_listener
def add_options(parser):
    parser.add_argument("--scenario", choices=list(SCENARIOS), default="steady")
    parser.add_argument("--capacity", type=float, default=100, help="conversations a second")
    parser.add_argument("--conversations", action="append", default=[], help="a file of your own")
    parser.add_argument("--seconds", type=float, help="replaces the scenario's length")
    parser.add_argument("--p99-ms", type=float, help="replaces the scenario's objective")


@events.init.add_listener
def read_conversations(environment, **_):
    conversations[:] = traffic.conversations(
        list(map(Path, environment.parsed_options.conversations))
    )


class Moderator(FastHttpUser):
    """Sends about one request a second, so the number of users is about the offered rate."""

    def wait_time(self):
        # At random, because users on a fixed beat would all arrive in one burst each second.
        return random.expovariate(1)

    def on_start(self):
        self.wait()
        key = os.environ.get("DEADPAN_API_KEYS", "").split(",")[0].strip()
        self.headers = {"authorization": f"Bearer {key}"} if key else {}

    @task(SINGLES_PER_BATCH)
    def single(self):
        self.send("/classify", random.choice(conversations))

    @task
    def batch(self):
        self.send("/classify/batch", {"items": random.choices(conversations, k=BATCH_ITEMS)})

    def send(self, path, body):
        with self.client.post(path, json=body, headers=self.headers, catch_response=True) as answer:
            if answer.status_code == 429 and scenario(self.environment).may_refuse:
                # Counted apart, so that quick refusals do not flatter the latency.
                answer.request_meta["name"] = f"{path} refused"
                answer.success()
            elif answer.status_code != 200:
                answer.failure(f"status {answer.status_code}")


class Stages(LoadTestShape):
    def tick(self):
        environment = self.runner.environment
        options, stages = environment.parsed_options, scenario(environment).stages
        done = self.get_run_time() / (options.seconds or scenario(environment).seconds)
        if done >= 1:
            return None
        rate = stages[int(done * len(stages))] * options.capacity / CONVERSATIONS_PER_REQUEST
        users = max(1, round(rate))
        return users, min(users, 100)


def scenario(environment) -> Scenario:
    return SCENARIOS[environment.parsed_options.scenario]


@events.quitting.add_listener
def judge(environment, **_):
    singles = environment.stats.get("/classify", "POST")
    p99, failures = singles.get_response_time_percentile(0.99), environment.stats.total.num_failures
    limit = environment.parsed_options.p99_ms or scenario(environment).p99_ms
    environment.process_exit_code = report(
        [
            ("single requests were accepted", singles.num_requests, singles.num_requests > 0),
            (f"their p99 is at most {limit:g} ms", p99, p99 <= limit),
            ("no request failed", failures, failures == 0),
        ]
    )
