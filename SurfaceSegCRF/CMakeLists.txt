surfaceseg_install(SurfaceSegCRF "*")

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT SurfaceSegCRF.py)
endif()
