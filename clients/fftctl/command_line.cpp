// Every flag of fftctl. CLI11 is slow to compile, so it stays in this file: each subcommand gets a plain
// struct of options.
#include "clients/fftctl/command_line.hpp"

#include <fmt/format.h>
#include <CLI/CLI.hpp>

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "clients/fftctl/errors.hpp"
#include "config/settings.hpp"

namespace fftd::fftctl {
namespace {

std::string flag_of(const SettingDefinition& definition) {
  std::string flag = fmt::format("--{}", definition.name);
  std::ranges::replace(flag, '_', '-');
  return flag;
}

/// One flag for each setting. Only those that are given end up in `values`.
[[maybe_unused]] void add_setting_flags(CLI::App& command, SettingValues& values) {
  for (const SettingDefinition& definition : setting_definitions()) {
    const auto keep = [&values, name = std::string(definition.name)](const std::string& text) {
      values[name] = text;
    };
    command.add_option_function<std::string>(flag_of(definition), keep, std::string(definition.help))
        ->type_name("VALUE")
        ->group("Settings");
  }
}

bool is_boolean_flag(const std::string& argument) {
  return std::ranges::any_of(setting_definitions(), [&](const SettingDefinition& definition) {
    return flag_of(definition) == argument && std::holds_alternative<bool>(definition.value(Settings{}));
  });
}

bool is_boolean(const std::string& argument) {
  try {
    parse_bool(argument);
    return true;
  } catch (const Expected&) {
    return argument == "0" || argument == "1";  // Meant as a value, so let the setting refuse it.
  }
}

/// The arguments in CLI11's order, last first. A bare `--db` gains its value, so that it cannot take a file's
/// name for one.
std::vector<std::string> arguments_of(int argc, const char* const* argv) {
  std::vector<std::string> arguments;
  for (int index = argc - 1; index > 0; --index) {
    const bool bare = is_boolean_flag(argv[index]) && (arguments.empty() || !is_boolean(arguments.back()));
    arguments.push_back(fmt::format("{}{}", argv[index], bare ? "=true" : ""));
  }
  return arguments;
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "fftctl " FFTD_VERSION);
    app_.require_subcommand(0, 1);
  }

  /// Adds a subcommand. Returns it, and the options that its flags are to fill before `action` gets them.
  template <class Options>
  std::pair<CLI::App&, Options&> add(const std::string& name, const std::string& summary,
                                     int (*action)(const Options&)) {
    const auto options = std::make_shared<Options>();
    CLI::App& command = *app_.add_subcommand(name, summary);
    command.callback([this, options, action] { status_ = action(*options); });
    return {command, *options};
  }

  int run(std::vector<std::string> arguments) {
    try {
      app_.parse(arguments);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : kExitBadInput;
    }
    if (app_.get_subcommands().empty()) fmt::print(stderr, "{}", app_.help());
    return status_;
  }

 private:
  CLI::App app_{"Spectra of recordings and live streams, and the tools that look after fftd.", "fftctl"};
  int status_ = kExitBadInput;
};

// Each subcommand has a function here, in this form:
//   void add_name(CommandLine& line) {
//     auto [command, options] = line.add("name", "What it does", run_name);
//     command.add_flag("--json", options.json, "...");
//   }

}  // namespace

int run_command_line(int argc, const char* const* argv) {
  CommandLine line;
  return line.run(arguments_of(argc, argv));
}

}  // namespace fftd::fftctl
