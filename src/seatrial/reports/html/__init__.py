"""Pages: `outcome` is the report, and `page` what every page is built on."""
