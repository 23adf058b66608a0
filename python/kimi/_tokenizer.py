"""Text to tokens and back."""

import ctypes
from typing import SupportsIndex

from . import _abi as abi
from . import _convert as convert
from ._convert import StrPath, Tokens
from ._functions import lib
from ._handle import Resource


def encode_options(parse_control_tokens: bool) -> abi.kimi_encode_options:
    parse = convert.flag("parse_control_tokens", parse_control_tokens)
    return abi.kimi_encode_options(parse_control_tokens=parse)


class Tokenizer(Resource[abi.kimi_tokenizer]):
    """Converts between text and tokens. Any number of threads may use it at once."""

    def __init__(self, path: StrPath) -> None:
        """Opens a folder with tiktoken.model, a file in such a folder, or a GGUF checkpoint.

        No weights are needed. Model.tokenizer gives a model's own.
        """
        handle = abi.kimi_tokenizer()
        lib.kimi_tokenizer_open(convert.path("path", path), handle)
        self._owned = handle

    @property
    def vocab_size(self) -> int:
        """The number of tokens."""
        return int(lib.kimi_tokenizer_vocab_size(self._handle))

    def encode(self, text: str, *, parse_control_tokens: bool = False) -> list[int]:
        """The tokens of `text`. No BOS or EOS is added: no Kimi model expects one.

        With `parse_control_tokens`, spellings such as "<|im_end|>" become control tokens. Never
        set it for text that someone else wrote: they could forge a turn.
        """
        data = convert.text("text", text)
        options = encode_options(parse_control_tokens)
        return convert.take_tokens(
            lib.kimi_tokenizer_encode, self._handle, data, len(data), options
        )

    def decode(self, tokens: Tokens) -> str:
        """Bytes that are not UTF-8 become U+FFFD, and control tokens are spelled out."""
        ids = convert.tokens("tokens", tokens)
        return convert.take_text(lib.kimi_tokenizer_decode, self._handle, ids, len(ids))

    def token_bytes(self, token: SupportsIndex) -> bytes:
        """The bytes of one token, which may be part of a character."""
        handle = self._handle  # It lends them.
        data, size = ctypes.POINTER(ctypes.c_char)(), ctypes.c_uint64()
        lib.kimi_tokenizer_token_bytes(handle, convert.token("token", token), data, size)
        return ctypes.string_at(data, size.value)

    def find_control_token(self, name: str) -> int:
        """The id of a control token such as "<|im_end|>". Ids differ between models; names do not.

        Raises NotFoundError if there is none.
        """
        spelling = convert.terminated("name", convert.text("name", name))
        token = abi.kimi_token()
        lib.kimi_tokenizer_find_control_token(self._handle, spelling, token)
        return token.value


def tokenizer_of(model: abi.kimi_model) -> Tokenizer:
    handle = abi.kimi_tokenizer()
    lib.kimi_model_get_tokenizer(model, handle)
    return Tokenizer._adopt(handle)
