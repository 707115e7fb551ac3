surfaceseg_install(PriorNetSeg "*")

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT PriorNetSeg.py)
endif()
