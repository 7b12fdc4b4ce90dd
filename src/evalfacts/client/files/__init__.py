"""Files as people save them: documents (YAML, JSON) and tables (those, CSV, TSV, XLSX and JSON Lines).

A value that is read is text, `Unquoted` text, a boolean, None, a list or a dict.
"""

from evalfacts.client.files.document import Document
from evalfacts.client.files.table import Table, read_document

__all__ = ["Document", "Table", "read_document"]
