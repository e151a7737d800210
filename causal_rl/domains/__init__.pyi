from .thesis import figure_3_1 as figure_3_1
from .thesis import figure_3_4 as figure_3_4
