"""Every setting, declared once. Each is a flag and a `DEADPAN_*` variable; the flag wins."""

import ipaddress
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, SecretStr, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


def _split_commas(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return [part.strip() for part in value.split(",") if part.strip()]


_Commas = BeforeValidator(_split_commas)


class ModelSettings(BaseSettings):
    """Which model runs, and where."""

    model_config = SettingsConfigDict(
        env_prefix="DEADPAN_", env_ignore_empty=True, hide_input_in_errors=True
    )

    model: Annotated[list[Path], NoDecode, _Commas] = Field(
        [], description="a bundle's folder, to add to the shipped models or replace one"
    )
    device: Literal["cpu", "cuda"] = Field("cpu", description="cpu or cuda")
    threads: int | None = Field(
        None, ge=1, le=1024, description="scoring threads (default: one for each usable core)"
    )
    batch_tokens: int | None = Field(
        None, ge=1, description="most tokens in one batch (default: 256 on CPU, 16384 on CUDA)"
    )


class ServerSettings(ModelSettings):
    host: str = Field("127.0.0.1", min_length=1, description="address to listen on")
    port: int = Field(8000, ge=0, le=65535, description="port to listen on; 0 picks a free one")
    processes: int = Field(1, ge=1, le=256, description="server processes that share the port")
    api_keys: Annotated[list[SecretStr], NoDecode, _Commas] = Field(
        [], description="Bearer keys, separated by commas"
    )
    allow_anonymous: bool = Field(False, description="serve without keys beyond loopback")
    max_body_bytes: int = Field(4 * 2**20, ge=1, description="largest request body")
    max_queue_wait: Seconds = Field(
        0.7, description="expected seconds in the queue past which a single request gets 429"
    )
    max_batch_wait: Seconds = Field(15, description="the same for batch requests")
    timeout: Seconds = Field(30, description="seconds for a body to arrive, and for its answer")
    timeout_per_item: Seconds = Field(0.25, description="seconds that each batch item adds")
    hang_timeout: Seconds = Field(30, description="seconds in one model run that fail liveness")
    drain: int = Field(3, ge=0, description="seconds to go on serving, not ready, after SIGTERM")
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        "info", description="info logs every request; warning only failures"
    )

    @model_validator(mode="after")
    def _guarded(self) -> Self:
        if not (self.api_keys or self.allow_anonymous or _is_loopback(self.host)):
            raise ValueError(
                f"Listening on {self.host} needs DEADPAN_API_KEYS, or DEADPAN_ALLOW_ANONYMOUS=true"
            )
        return self


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
