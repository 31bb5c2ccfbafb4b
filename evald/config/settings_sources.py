"""Where pydantic-settings finds the values of evald's settings."""

import os
from pathlib import Path
from typing import Any

from pydantic.fields import FieldInfo
from pydantic_settings import EnvSettingsSource, PydanticBaseSettingsSource

from evald.config.variables import as_utf8, read_secret_file


class EnvironmentSource(EnvSettingsSource):
    """The environment's variables, without the space around them. A blank one counts as unset."""

    def prepare_field_value(self, field_name: str, field: FieldInfo, value: Any, value_is_complex: bool) -> Any:
        if value is None:
            return None
        # A path must stay in the file system's encoding.
        text = value if field.annotation is Path else as_utf8(value)
        return text.strip() or None


class SecretFileSource(PydanticBaseSettingsSource):
    """`NAME_FILE`, systemd credentials and Docker secrets, read by the same rules as a `${NAME}` in the config."""

    def get_field_value(self, field: FieldInfo, field_name: str) -> tuple[Any, str, bool]:
        variable = str(field.validation_alias)
        # A path is no secret, and EVALD_CONFIG_FILE is too easily taken for the config file itself.
        if variable in os.environ or field.annotation is Path:
            return None, variable, False
        return read_secret_file(variable), variable, False

    def __call__(self) -> dict[str, Any]:
        values = {}
        for field_name, field in self.settings_cls.model_fields.items():
            value, variable, _ = self.get_field_value(field, field_name)
            if value:
                values[variable] = value
        return values
