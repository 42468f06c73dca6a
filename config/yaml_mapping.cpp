#include "config/yaml_mapping.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <yaml-cpp/eventhandler.h>

#include <algorithm>
#include <cctype>
#include <set>
#include <sstream>

#include "config/daemon_config.hpp"

namespace fftd {
namespace {

/// YAML::Load ignores all but the first document, and YAML::LoadAll never returns on a stray comma.
class ContentFinder final : public YAML::EventHandler {
 public:
  std::optional<YAML::Mark> first_content;

  void OnDocumentStart(const YAML::Mark&) override {}
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark&, YAML::anchor_t) override {}
  void OnAlias(const YAML::Mark&, YAML::anchor_t) override {}
  void OnScalar(const YAML::Mark& mark, const std::string&, YAML::anchor_t, const std::string&) override {
    if (!first_content) first_content = mark;
  }
  void OnSequenceStart(const YAML::Mark&, const std::string&, YAML::anchor_t,
                       YAML::EmitterStyle::value) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(const YAML::Mark&, const std::string&, YAML::anchor_t, YAML::EmitterStyle::value) override {
  }
  void OnMapEnd() override {}
};

void require_one_document(const std::string& yaml) {
  constexpr int kMostEmptyDocuments = 16;
  std::istringstream input(yaml);
  YAML::Parser parser(input);
  ContentFinder finder;
  parser.HandleNextDocument(finder);
  finder.first_content.reset();
  for (int document = 0; parser.HandleNextDocument(finder); ++document) {
    if (finder.first_content) {
      throw YAML::Exception(*finder.first_content, "a second YAML document starts here; expected one");
    }
    if (document == kMostEmptyDocuments)
      throw YAML::Exception(YAML::Mark(), "a stray comma or document mark");
  }
}

/// YAML lets a lone CR end a line. yaml-cpp does not, and would take such a file for its first comment.
std::string with_line_feeds(std::string yaml) {
  if (yaml.find('\n') == std::string::npos) std::ranges::replace(yaml, '\r', '\n');
  return yaml;
}

/// Names what an editor does not show, and what the parser trips over only later.
std::string invisible_cause(std::string_view yaml) {
  const auto line_at = [&](std::size_t place) {
    return std::ranges::count(yaml.substr(0, place + 1), '\n') + 1;
  };
  if (const std::size_t tab = yaml.find("\n\t"); tab != std::string_view::npos)
    return fmt::format("; line {} is indented with a tab, and YAML takes only spaces", line_at(tab));
  if (const std::size_t space = yaml.find("\u00a0"); space != std::string_view::npos)
    return fmt::format("; line {} has a no-break space (U+00A0)", line_at(space));
  return {};
}

}  // namespace

YamlEntry::YamlEntry(std::string file_name, int line, std::string key, const YAML::Node& value)
    : file_name_(std::move(file_name)), line_(line), key_(std::move(key)), value_(value) {}

YamlEntry YamlEntry::document(const std::string& yaml, const std::string& file_name) {
  try {
    const std::string text = with_line_feeds(yaml);
    require_one_document(text);
    return {file_name, 1, "the file", YAML::Load(text)};
  } catch (const YAML::Exception& error) {
    std::string cause = invisible_cause(yaml);
    if (cause.empty() && error.msg == YAML::ErrorMsg::MAP_VALUE) {
      cause =
          "; here and on the line before, check the indentation, and that a space follows the key's colon "
          "and no other";
    }
    throw ConfigError(fmt::format("{}:{}: bad YAML: {}{}", file_name, std::max(error.mark.line, 0) + 1,
                                  printable(error.msg), cause));
  }
}

std::vector<YamlEntry> YamlEntry::mapping(bool fold_case) const {
  if (is_null()) return {};
  if (!value_.IsMap()) {
    refuse(fmt::format("{} is {}; expected `key: value` lines, with a space after each colon", key_,
                       value_.IsSequence() ? "a list" : "a single value"));
  }
  std::vector<YamlEntry> found;
  std::set<std::string> seen;
  for (const auto& pair : value_) {
    const std::string& key = pair.first.Scalar();
    YamlEntry entry(file_name_, pair.first.Mark().line + 1, fold_case ? lower_case(key) : key, pair.second);
    if (!pair.first.IsScalar()) entry.refuse(fmt::format("{} has a key that is no name", key_));
    if (!seen.insert(entry.key_).second) {
      entry.refuse(fmt::format("{} is repeated in {}; expected it once", printable(key), key_));
    }
    found.push_back(std::move(entry));
  }
  return found;
}

std::vector<YamlEntry> YamlEntry::entries() const { return mapping(false); }

std::vector<YamlEntry> YamlEntry::entries(std::span<const std::string_view> allowed) const {
  std::vector<YamlEntry> found = mapping(true);
  for (const YamlEntry& entry : found) {
    if (std::ranges::find(allowed, entry.key_) == allowed.end()) {
      entry.refuse(fmt::format("{} is an unknown key in {}; expected one of {}", printable(entry.key_), key_,
                               fmt::join(allowed, ", ")));
    }
  }
  return found;
}

std::vector<YamlEntry> YamlEntry::items() const {
  if (is_null()) return {};
  if (!value_.IsSequence()) return {*this};
  std::vector<YamlEntry> found;
  for (const auto& item : value_) found.push_back({file_name_, item.Mark().line + 1, key_, item});
  return found;
}

std::string YamlEntry::text() const {
  if (is_null()) return {};
  if (!value_.IsScalar()) refuse(fmt::format("{} is a list or a mapping; expected a single value", key_));
  const std::string& text = value_.Scalar();
  // Nobody would see why a key with a stray CR matches nothing, and `--check` could not print it.
  if (std::ranges::any_of(text, [](unsigned char letter) { return std::iscntrl(letter) != 0; }))
    refuse(Expected("no control characters").complaint(key_, text));
  return text;
}

void YamlEntry::refuse(const std::string& message) const {
  throw ConfigError(fmt::format("{}:{}: {}", file_name_, line_, message));
}

}  // namespace fftd
