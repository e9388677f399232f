# What `cmake --install` and CPack give. The rules for `pip install .` are in client/CMakeLists.txt,
# and those for the full wheel in deploy/portable.
install(TARGETS feedline feedlined COMPONENT programs)

install(TARGETS feedline_client_library EXPORT client COMPONENT development)
install(DIRECTORY client/cpp/include/ TYPE INCLUDE COMPONENT development)
install(DIRECTORY proto/feedline DESTINATION ${CMAKE_INSTALL_DATADIR}/feedline/proto
  COMPONENT development)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/feedline)
install(EXPORT client NAMESPACE feedline:: DESTINATION ${package} COMPONENT development)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(feedline-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/feedline-config.cmake ${PROJECT_BINARY_DIR}/feedline-config-version.cmake
  DESTINATION ${package} COMPONENT development)

# These name /usr/bin and /etc, so they go only into the .deb.
set(for_deb COMPONENT service EXCLUDE_FROM_ALL)
install(FILES deploy/systemd/system/feedlined.service DESTINATION /lib/systemd/system ${for_deb})
install(FILES deploy/systemd/user/feedlined.service DESTINATION lib/systemd/user ${for_deb})
install(FILES deploy/systemd/sysusers.conf DESTINATION lib/sysusers.d RENAME feedline.conf ${for_deb})
install(FILES deploy/systemd/feedlined.yaml DESTINATION /etc/feedline ${for_deb})
install(DIRECTORY docs examples DESTINATION ${CMAKE_INSTALL_DOCDIR} ${for_deb} PATTERN __pycache__ EXCLUDE)
install(FILES README.md DESTINATION ${CMAKE_INSTALL_DOCDIR} ${for_deb})
# scripts/package collects these notices from the finished build.
install(FILES ${PROJECT_BINARY_DIR}/package/copyright DESTINATION ${CMAKE_INSTALL_DOCDIR} ${for_deb})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Feedline project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Prepares ML training batches once, for many processes")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "The daemon, the command line, the C++ client and systemd units.")
set(CPACK_STRIP_FILES ON)
set(CPACK_COMPONENTS_ALL programs development service)
set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libavif15 | libavif16")  # Loaded at run time, so shlibdeps misses it.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libnvjpeg-13-4 | libnvjpeg-13-3, libabsl-dev")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA deploy/debian/*)
include(CPack)
