"""Names and values, written into SQL so that they stay text."""


def quote_name(name: str) -> str:
    """
    >>> print(quote_name('a "b" c'))
    "a ""b"" c"
    """
    return '"' + name.replace('"', '""') + '"'


def quote_text(value: str) -> str:
    """
    >>> print(quote_text("it's"))
    'it''s'
    """
    quoted = "'" + value.replace("'", "''") + "'"
    return "(" + quoted.replace("\0", "' || chr(0) || '") + ")" if "\0" in value else quoted
