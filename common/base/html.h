// Self-contained pages, for reports.
#pragma once

#include <string>
#include <string_view>

namespace nimbus {

// Untrusted text made safe for an element or a quoted attribute. Control characters become \xNN.
std::string EscapeHtml(std::string_view text);

// A whole page around the markup `body`. It can run no script and load nothing.
//
// Its classes: note, bad and good for text; cards for a <dl> of headline figures; number for a cell; bar for
// a <span> with a width; legend, for a <p> of <i>; c0 to c7, for the colour of a bar, an <i> or an SVG shape;
// line and grid, for SVG strokes.
std::string HtmlPage(std::string_view title, std::string_view body);

}  // namespace nimbus
