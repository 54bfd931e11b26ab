"""Write an assessment's sections into a Word document."""

import io
import re

import docx
from docx.document import Document
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_COLOR_INDEX
from docx.oxml import OxmlElement
from docx.shared import Inches, Pt

from fairgate.core.clock import now
from fairgate.core.errors import UsageError
from fairgate.record.assessment.outlines import OUTLINES, Framework, Section
from fairgate.record.assessment.topics import Block, Bullet, DocumentTable, Picture, Topics

FOR_THE_AGENCY = "For the agency to write"
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def draft_assessment(topics: Topics, framework: Framework) -> bytes:
    """Fill in what the record knows under each of the framework's headings, and mark the rest."""
    if framework not in OUTLINES:
        raise UsageError(f"The framework must be one of: {', '.join(OUTLINES)}.")
    outline, document = OUTLINES[framework], docx.Document()
    title = f"{topics.decision.name}, version {topics.decision.version}: draft assessment"
    properties = document.core_properties
    properties.title, properties.author, properties.comments = _text(title), "", ""
    properties.created = properties.modified = now()
    document.styles.add_style(FOR_THE_AGENCY, WD_STYLE_TYPE.PARAGRAPH).base_style = document.styles["Normal"]
    document.sections[0].left_margin = document.sections[0].right_margin = Inches(1)

    document.add_heading(_text(title), level=0)
    document.add_paragraph(f"Set out under the headings of {outline.source}.")
    for block in topics.preamble():
        _add(document, block)
    for section in [Section("Terms", [Topics.terms], level=1), *outline.sections]:
        document.add_heading(section.heading, level=section.level)
        for topic in section.topics:
            for block in topic(topics):
                _add(document, block)
        if section.to_write:
            paragraph = document.add_paragraph(style=FOR_THE_AGENCY)
            run = paragraph.add_run(f"[{FOR_THE_AGENCY}: {section.to_write}]")
            run.font.highlight_color = WD_COLOR_INDEX.YELLOW
    written = io.BytesIO()
    document.save(written)
    return written.getvalue()


def _add(document: Document, block: Block) -> None:
    if isinstance(block, DocumentTable):
        _add_table(document, block)
    elif isinstance(block, Picture):
        # python-docx has no public way to give a picture its alternative text.
        document.add_picture(io.BytesIO(block.png))._inline.docPr.set("descr", block.description)
    elif isinstance(block, Bullet):
        document.add_paragraph(_text(block.text), style="List Bullet")
    else:
        document.add_paragraph(_text(block))


def _add_table(document: Document, content: DocumentTable) -> None:
    caption = document.add_paragraph(_text(f"Table {len(document.tables) + 1}. {content.caption}"), "Caption")
    caption.paragraph_format.keep_with_next = True
    table = document.add_table(rows=0, cols=len(content.header), style="Light List Accent 1")
    for place, texts in enumerate([content.header, *content.rows]):
        row = table.add_row()
        # python-docx has no public way to keep a row on one page, or to repeat the header on each.
        properties = row._tr.get_or_add_trPr()
        properties.append(OxmlElement("w:cantSplit"))
        if place == 0:
            properties.append(OxmlElement("w:tblHeader"))
        for cell, text in zip(row.cells, texts, strict=True):
            cell.paragraphs[0].add_run(_text(text)).font.size = Pt(9)
            cell.paragraphs[0].paragraph_format.keep_with_next = place == 0
    document.add_paragraph()


def _text(text: str) -> str:
    return _NOT_IN_XML.sub(" ", text)
