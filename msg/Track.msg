# A confirmed target in one image. The box is in pixels, with pixel centers at integer coordinates.

int32 id
builtin_interfaces/Time born  # creation time; with the id, unique across restarts of the detector
float64 center_x
float64 center_y
float64 width
float64 height
float64 score
bool measured  # false while coasting: the box is then a prediction
bool clipped   # by the image border, so the box's size does not measure range
uint8[] crop   # 64 x 64 bgr8, or empty when the box is clipped or not measured
