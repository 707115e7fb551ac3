# The library and what the modules share. Both packages land beside the modules, which is on Slicer's Python path.
surfaceseg_install(SurfaceSegPackages "surfaceseg/*" "surfaceseg_slicer/*")
