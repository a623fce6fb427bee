# yamllint disable
end-of-epoch: false
format_version: 1
order: 8
unixtime: 1798789653.6129842
