# What is installed beside the programs. The man pages come from their help, at install time.
install(FILES deploy/wiregraph.bash RENAME wiregraph
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)

find_program(PYTHON3 python3 REQUIRED)
install(CODE "
  set(folder \"${CMAKE_INSTALL_MANDIR}/man1\")
  if(NOT IS_ABSOLUTE \"\${folder}\")
    set(folder \"\${CMAKE_INSTALL_PREFIX}/\${folder}\")
  endif()
  set(emulator \"${CMAKE_CROSSCOMPILING_EMULATOR}\")
  execute_process(COMMAND \"${PYTHON3}\" \"${CMAKE_SOURCE_DIR}/tools/manual_pages.py\"
                          \"\$ENV{DESTDIR}\${folder}\" \"${CMAKE_BINARY_DIR}\" \${emulator}
                  RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR \"The man pages could not be made\")
  endif()")
