Models:
  - Name: part_r50_cub
    Config: part_r50_cub.py
