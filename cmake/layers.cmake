find_package(PkgConfig REQUIRED)

# Links `target` to the named pkg-config packages.
function(wg_packages target)
  foreach(package ${ARGN})
    pkg_check_modules(${package} QUIET REQUIRED IMPORTED_TARGET GLOBAL ${package})
    target_link_libraries(${target} PUBLIC PkgConfig::${package})
  endforeach()
endfunction()

# Makes the library wg_<name> of the folder <name>. Its include path holds only a link to that
# folder, so a file can include its own layer and those it USES, and nothing else.
function(wg_layer name)
  cmake_parse_arguments(ARG "" "" "USES;PACKAGES;LIBRARIES" ${ARGN})
  set(root ${CMAKE_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${CMAKE_SOURCE_DIR}/${name} ${root}/${name} SYMBOLIC)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.c)
  list(FILTER sources EXCLUDE REGEX "/main\\.c$")
  file(GLOB_RECURSE headers ${name}/*.h)
  add_library(wg_${name} STATIC ${sources} ${headers})
  set_target_properties(wg_${name} PROPERTIES LINKER_LANGUAGE C)
  target_include_directories(wg_${name} PUBLIC ${root})
  list(TRANSFORM ARG_USES PREPEND wg_)
  target_link_libraries(wg_${name} PUBLIC ${ARG_USES} ${ARG_LIBRARIES})
  wg_packages(wg_${name} ${ARG_PACKAGES})
endfunction()

# Compiles proto/wiregraph/v1/*.proto into `target`, for C and for the Python tests.
function(wg_protobuf target)
  find_program(PROTOC protoc REQUIRED)
  set(out ${CMAKE_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${out})
  file(GLOB files CONFIGURE_DEPENDS proto/wiregraph/v1/*.proto)
  foreach(file ${files})
    get_filename_component(name ${file} NAME_WE)
    set(stem ${out}/wiregraph/v1/${name})
    add_custom_command(OUTPUT ${stem}.pb-c.c ${stem}.pb-c.h
      COMMAND ${PROTOC} -I ${CMAKE_SOURCE_DIR}/proto --c_out=${out} --python_out=${out} ${file}
      DEPENDS ${file})
    target_sources(${target} PRIVATE ${stem}.pb-c.c)
  endforeach()
  target_include_directories(${target} SYSTEM PUBLIC ${out})
endfunction()

# Each node/**/NAME_<kind>.c defines wg_NAME_<kind>. This lists them all, by name, in the
# NULL-terminated array wg_<kind>s.
function(wg_registry target kind header)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS node/*_${kind}.c)
  list(TRANSFORM files REPLACE ".*/(.*)\\.c$" "wg_\\1")
  list(SORT files)
  set(declarations "")
  set(entries "")
  foreach(symbol ${files})
    string(APPEND declarations "extern const wg_${kind}_t ${symbol};\n")
    string(APPEND entries "&${symbol}, ")
  endforeach()
  set(out ${CMAKE_BINARY_DIR}/generated/${kind}s.c)
  file(CONFIGURE OUTPUT ${out} CONTENT
    "#include \"${header}\"\n${declarations}const wg_${kind}_t *const wg_${kind}s[] = {${entries}0};\n")
  target_sources(${target} PRIVATE ${out})
endfunction()
