"""Price lists, and reports from the request to the stored result. The counting itself runs in spark_apps."""
