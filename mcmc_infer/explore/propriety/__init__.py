"""The probe that refuses a posterior with no finite integral."""

__all__: list[str] = []
