# ONNX Runtime's archives, its Android package and conda-forge each lay it out in their own way.
# Give onnxruntime_ROOT, or else onnxruntime_INCLUDE_DIR and onnxruntime_LIBRARY.
find_path(onnxruntime_INCLUDE_DIR onnxruntime_c_api.h
    PATH_SUFFIXES headers onnxruntime onnxruntime/core/session CMAKE_FIND_ROOT_PATH_BOTH)
find_library(onnxruntime_LIBRARY onnxruntime
    PATH_SUFFIXES jni/${ANDROID_ABI} CMAKE_FIND_ROOT_PATH_BOTH)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(onnxruntime REQUIRED_VARS onnxruntime_LIBRARY onnxruntime_INCLUDE_DIR
    REASON_FAILURE_MESSAGE "Name the folder of ONNX Runtime 1.20 or newer in -Donnxruntime_ROOT=.")

if(onnxruntime_FOUND AND NOT TARGET onnxruntime::onnxruntime)
    # An interface, so that Gradle packs no second copy beside that of ONNX Runtime's own package.
    add_library(onnxruntime::onnxruntime INTERFACE IMPORTED)
    target_include_directories(onnxruntime::onnxruntime INTERFACE ${onnxruntime_INCLUDE_DIR})
    target_link_libraries(onnxruntime::onnxruntime INTERFACE ${onnxruntime_LIBRARY})
endif()
