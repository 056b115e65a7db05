#include "twingrad/core/io/text.h"

#include "absl/strings/str_replace.h"
#include "twingrad/core/io/file.h"

namespace twingrad::detail {

std::string plain_text(const std::string& name, std::string_view bytes) {
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    fail_in(name, "it is in UTF-16; save it as UTF-8");
  }
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);
  return absl::StrReplaceAll({bytes.data(), bytes.size()},
                             {{"\r\n", "\n"}, {"\r", "\n"}, {"\xC2\xA0", " "}});
}

}  // namespace twingrad::detail
