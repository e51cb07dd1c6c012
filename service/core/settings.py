"""The service's settings. Each is also an environment variable, such as BLOB_SERVICE_DATA."""

import shlex
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from blobtool.errors import BlobtoolError

PREFIX = "BLOB_SERVICE_"
_MIB = 1 << 20
Rate = Annotated[float, Field(ge=0)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_ignore_empty=True, str_strip_whitespace=True, allow_inf_nan=False
    )

    data: Path = Path("blob-data")
    database_url: SecretStr | None = None
    store_url: Annotated[str, Field(pattern=r"^s3://[^/]+")] | None = None
    s3_endpoint: Annotated[str, Field(pattern=r"^https?://[^/]+")] | None = None
    s3_region: str = "us-east-1"
    s3_access_key: str | None = None
    s3_secret_key: SecretStr | None = None
    s3_ambient_credentials: bool = False
    s3_timeout_seconds: Annotated[float, Field(gt=0, le=3600)] = 30

    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8000
    public_url: Annotated[str, Field(pattern=r"^https?://[^/?#\s]+[^?#\s]*$")] | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    tls_client_ca: Path | None = None

    signing: Literal["service", "offline"] = "service"
    signing_key: Path | None = None
    signing_command: SecretStr | None = None
    signing_public_key: Path | None = None
    signing_timeout_seconds: Annotated[float, Field(gt=0, le=600)] = 20
    publisher_keys: Annotated[list[Path], NoDecode] = []
    max_floor: Annotated[int, Field(ge=0, le=2**32 - 2)] = 1_000_000

    poll_seconds: PositiveInt = 60
    silent_seconds: PositiveFloat = 86400
    tick_seconds: PositiveFloat = 1
    lease_seconds: PositiveFloat = 15
    jobs: PositiveInt = 2

    max_upload_bytes: PositiveInt = 256 * _MIB
    max_csv_bytes: PositiveInt = 32 * _MIB
    max_trained_bytes: PositiveInt = 16 * _MIB
    trained_versions_per_device: PositiveInt = 10
    trained_bytes_per_model: PositiveInt = 10_240 * _MIB
    device_rate: Rate = 50
    gateway_rate: Rate = 2000
    token_rate: Rate = 100

    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @field_validator("publisher_keys", mode="before")
    @classmethod
    def _split(cls, value: object) -> object:
        if isinstance(value, str):
            return [part.strip() for part in value.split(",") if part.strip()]
        return value

    @field_validator("signing_command")
    @classmethod
    def _runnable(cls, value: SecretStr | None) -> SecretStr | None:
        if value is not None and not shlex.split(value.get_secret_value()):
            raise ValueError("it names no program")
        return value

    @field_validator("log_level", "signing", mode="before")
    @classmethod
    def _lower(cls, value: object) -> object:
        return value.strip().lower() if isinstance(value, str) else value

    @property
    def key_file(self) -> Path:
        return self.signing_key or self.data / "signing.pem"


def load_settings(**given: Any) -> Settings:
    """Values that are given, and not None, win over the environment."""
    try:
        return Settings(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        first = error.errors()[0]
        name = f"{PREFIX}{first['loc'][0]}".upper()
        raise BlobtoolError(f"the setting {name} is wrong: {first['msg']}.") from error
