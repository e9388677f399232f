# With FEEDLINE_UNITY, a target's files of one folder are compiled as one, in well under half the
# time. So file-local names must differ within a folder, but for kRegistered. CMake leaves out files
# that have options of their own, as the hot kernels do.
#
# Further arguments name folders that are compiled together with their subfolders.
function(merge_by_folder target)
  if(NOT FEEDLINE_UNITY)
    return()
  endif()
  set_target_properties(${target} PROPERTIES
    UNITY_BUILD ON UNITY_BUILD_MODE GROUP UNITY_BUILD_UNIQUE_ID kRegistered)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    cmake_path(GET folder PARENT_PATH above)
    cmake_path(GET above FILENAME parent)
    if(parent IN_LIST ARGN)
      set(group ${parent})
    endif()
    set_property(SOURCE ${source} PROPERTY UNITY_GROUP ${group})
  endforeach()
endfunction()
