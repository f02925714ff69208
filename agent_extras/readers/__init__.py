"""Files that are not plain text: images, PDFs, Office documents and notebooks. Libraries are imported on use."""

from agent_extras.readers.images import as_image
from agent_extras.readers.kinds import document_sections, edit_special, read_bytes, read_special
from agent_extras.readers.media import drop_newest_media, drop_older_media, limit_media
from agent_extras.readers.notebooks import Cells
from agent_extras.readers.pdfs import text_of_pdf

__all__ = [
    "Cells",
    "as_image",
    "document_sections",
    "drop_newest_media",
    "drop_older_media",
    "edit_special",
    "limit_media",
    "read_bytes",
    "read_special",
    "text_of_pdf",
]
