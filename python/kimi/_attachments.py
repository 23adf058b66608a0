"""Takes the pictures and videos that JSON cannot hold out of a request's messages."""

from collections.abc import Iterator, Mapping, Sequence, ValuesView
from typing import Any, TypeGuard

from ._media import Media, as_media, is_picture


def is_list(value: object) -> TypeGuard[Sequence[Any] | Iterator[Any] | ValuesView[Any]]:
    """Whether it stands for a JSON list. Objects of other libraries may iterate over anything."""
    return isinstance(value, Sequence | Iterator | ValuesView) and not isinstance(
        value, str | bytes | bytearray
    )


def detach(request: Mapping[str, Any]) -> tuple[Mapping[str, Any], list[Media]]:
    """A copy in which the URL "attachment:N" stands for each of the media, and those.

    Whatever is malformed is left as it is, for the library to name.
    """
    media: list[Media] = []

    def attach(value: object) -> str:
        media.append(as_media("a part's picture", value))
        return f"attachment:{len(media) - 1}"

    def convert_part(part: object) -> object:
        if isinstance(part, str):
            return {"type": "text", "text": part}
        if is_picture(part):
            url = attach(part)
            key = f"{media[-1].kind}_url"
            return {"type": key, key: {"url": url}}
        if isinstance(part, Mapping) and part.get("type") in ("image_url", "video_url"):
            key = part["type"]
            source = part.get(key)
            fields = source if isinstance(source, Mapping) else {"url": source}
            if is_picture(fields.get("url")):
                return {**part, key: {**fields, "url": attach(fields["url"])}}
        return part

    def convert_message(message: object) -> object:
        if isinstance(message, Mapping) and is_list(parts := message.get("content")):
            return {**message, "content": list(map(convert_part, parts))}
        return message

    if isinstance(request, Mapping) and is_list(messages := request.get("messages")):
        request = {**request, "messages": list(map(convert_message, messages))}
    return request, media
