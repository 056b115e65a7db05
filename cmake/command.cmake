# The `twingrad` command. All but its main function is a library, which the tests call.

file(GLOB twingrad_cli_sources CONFIGURE_DEPENDS verify/cli/*.cc)
list(FILTER twingrad_cli_sources EXCLUDE REGEX "/main\\.cc$")

add_library(twingrad_cli STATIC)
twingrad_sources(twingrad_cli SOURCES ${twingrad_cli_sources} OPTIONS ${twingrad_cold})
twingrad_configure(twingrad_cli)
target_link_libraries(
  twingrad_cli PUBLIC twingrad_device_loader absl::function_ref absl::str_format absl::strings
                      nlohmann_json::nlohmann_json)
target_compile_definitions(twingrad_cli PRIVATE TWINGRAD_VERSION="${PROJECT_VERSION}")

twingrad_executable(twingrad_command verify/cli/main.cc)
target_link_libraries(twingrad_command PRIVATE twingrad_cli)
set_target_properties(twingrad_command PROPERTIES OUTPUT_NAME twingrad)
