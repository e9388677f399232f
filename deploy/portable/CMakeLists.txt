# Lays out the full wheel from what scripts/package has already built. It compiles nothing.
cmake_minimum_required(VERSION 3.25)
project(feedline_wheel LANGUAGES NONE)
set(root ${PROJECT_SOURCE_DIR}/../..)
set(programs ${root}/build/package/feedline_programs)

install(DIRECTORY ${root}/client/python/feedline ${programs} DESTINATION ${SKBUILD_PLATLIB_DIR}
  COMPONENT wheel USE_SOURCE_PERMISSIONS PATTERN __pycache__ EXCLUDE)
foreach(name feedline feedlined)
  install(PROGRAMS launcher.py RENAME ${name} DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
endforeach()
# Tools that collect licences look here.
install(FILES ${programs}/NOTICES.txt DESTINATION ${SKBUILD_METADATA_DIR}/licenses COMPONENT wheel)
