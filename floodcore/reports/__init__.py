"""Documents for readers: the PDF briefing, the PNG map and the HTML map."""
