#pragma once

#include <string>
#include <string_view>

namespace twingrad::detail {

/// UTF-8 as people save it, made plain: no byte-order mark, a newline for each CRLF or CR, and a
/// space for each no-break space. Refuses UTF-16, with an error that starts with `name`.
std::string plain_text(const std::string& name, std::string_view bytes);

}  // namespace twingrad::detail
